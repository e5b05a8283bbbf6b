"""Translations to and from host libraries. Each imports its host only when called."""

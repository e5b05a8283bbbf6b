"""The faces shown to host libraries."""

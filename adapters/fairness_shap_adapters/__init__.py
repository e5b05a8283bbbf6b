"""Built-in adapters. They register through entry points, as any other plugin does."""

"""The operations that users call; each command of the CLI is one of them."""

"""What to launch, as immutable data that knows no op and no backend."""

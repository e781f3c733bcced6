"""Whatever needs tensor values."""

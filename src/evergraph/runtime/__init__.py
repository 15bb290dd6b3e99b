"""Sessions, planning and execution."""

"""Back ends: each turns the IR into something to run on one kind of device."""

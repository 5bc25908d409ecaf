"""From each group's units to intervals and a verdict. The host and the device run the same functions."""

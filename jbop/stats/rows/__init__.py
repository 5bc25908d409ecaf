"""The pass over the rows: in blocks that suit the platform, and on the devices that hold them."""

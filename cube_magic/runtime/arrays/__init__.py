"""The arrays of any library as memory: how they are read, copied and handed to a device."""

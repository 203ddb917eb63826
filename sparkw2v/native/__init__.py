"""The C kernel and the only ctypes code. Every buffer is checked here before C sees it."""

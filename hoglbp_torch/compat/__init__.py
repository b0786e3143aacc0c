"""The interfaces of other libraries, on this one's layers and models."""

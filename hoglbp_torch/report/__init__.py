"""Metrics, tables, pictures and TensorBoard."""

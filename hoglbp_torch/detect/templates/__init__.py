"""The published method: linear templates, trained by mining for hard negatives."""

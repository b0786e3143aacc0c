"""Which class is this image? Fixed features of a resized crop, and then a learner."""

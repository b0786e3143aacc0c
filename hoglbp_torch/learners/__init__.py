"""Small learners: tensors in, tensors out. Those that classify are subclasses of `Learner`."""

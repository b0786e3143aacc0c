"""Drawing that any task may use: captions, boxes, contact sheets, charts and feature maps."""

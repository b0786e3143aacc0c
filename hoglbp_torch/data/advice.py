"""What to tell a user whose photos have no labels yet."""

DRAW_BOXES = "draw boxes on about twenty objects, with hoglbp label DIR or any labelling tool"
OUTLINE_OBJECTS = (
    "outline the object in a labelling tool such as LabelMe, and save its files beside the photos"
)
LABEL_PHOTOS = (
    "to classify photos, sort them into a folder for each of two or more classes; "
    "to find defects, put good parts in a folder called good; "
    f"to find objects, {DRAW_BOXES}"
)

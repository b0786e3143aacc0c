"""What to tell a user whose photos have no labels yet."""

DRAW_BOXES = (
    "draw boxes on about twenty objects in a labelling tool such as LabelMe, "
    "and save its files beside the photos"
)
OUTLINE_OBJECTS = "outline the object in a labelling tool such as LabelMe"
LABEL_PHOTOS = (
    "to classify photos, sort them into a folder for each of two or more classes; "
    f"to find objects, {DRAW_BOXES}"
)

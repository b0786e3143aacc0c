"""What to tell a user whose photos have no labels yet."""

_IN_A_TOOL = "in a labelling tool such as LabelMe, and save its files beside the photos"

DRAW_BOXES = f"draw boxes on about twenty objects {_IN_A_TOOL}"
OUTLINE_OBJECTS = f"outline the object {_IN_A_TOOL}"
LABEL_PHOTOS = (
    "to classify photos, sort them into a folder for each of two or more classes; "
    "to find defects, put good parts in a folder called good; "
    f"to find objects, {DRAW_BOXES}"
)

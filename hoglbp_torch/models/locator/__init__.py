"""Where is the object of this colour, and how far away?"""

from hoglbp_torch.models.locator.model import Locator as Locator

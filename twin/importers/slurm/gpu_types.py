"""The catalog GPUs that a site's own names for GPU types suggest."""

import re

# The first that fits is taken. The digits must end the number: an RTX A1000 is no A100.
_SUGGESTIONS = {
    r"v100(?!\d)": ("v100-sxm",),
    r"a[18]00(?!\d).*40": ("a100-sxm-40gb",),
    r"a[18]00(?!\d).*80": ("a100-sxm-80gb",),
    r"a[18]00(?!\d)": ("a100-sxm-80gb", "a100-sxm-40gb"),
    r"h100(?!\d)": ("h100-sxm",),
    r"h800(?!\d)": ("h800-sxm",),
    r"gb200(?!\d)": ("gb200",),
    r"gb300(?!\d)": ("gb300",),
    r"h200(?!\d)": ("h200-sxm",),
    r"b200(?!\d)": ("b200-sxm",),
    r"mi300": ("mi300x",),
    r"mi325": ("mi325x",),
    r"mi355": ("mi355x",),
}


def catalog_gpus(gpu_type: str) -> tuple[str, ...]:
    """List the catalog GPUs that a type such as nvidia_a100 may be, the likeliest first."""
    for pattern, gpus in _SUGGESTIONS.items():
        if re.search(pattern, gpu_type, re.IGNORECASE):
            return gpus
    return ()

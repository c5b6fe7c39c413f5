"""The job of a draft, from a profiler trace or a model's config."""

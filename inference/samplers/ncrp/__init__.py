"""The collapsed sampler of the topic tree: a nested Chinese restaurant process with labels."""

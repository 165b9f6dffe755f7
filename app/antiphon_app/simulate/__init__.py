"""The simulated caller that `ask`, `replay`, `bench` and the tests use."""

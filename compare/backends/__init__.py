"""Other systems that a posterior can be written in. Each gives a target, and a reference to judge against."""

"""Tree search beside m-queens, pbb and a C recursion."""

"""How nodes follow one another: a chain, a fold, a loop or a tree."""

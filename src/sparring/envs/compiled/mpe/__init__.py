"""The multi-agent particle environments (Lowe et al., 2017), by the rules of mpe2 1.2.0."""

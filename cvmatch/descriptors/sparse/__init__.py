"""Sparse codes over an over-complete dictionary (after Pemasiri, Nguyen, Sridharan and Fookes 2018)."""

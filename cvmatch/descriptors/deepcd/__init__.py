"""DeepCD (Yang, Hsu, Lin and Chuang 2017): a leading descriptor, and bits trained to mend its mistakes."""

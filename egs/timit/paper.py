"""The figures of Basile and Tamburini, Towards Quantum Language Models (2017), and our models for its rows."""

# A name, the options of `kaldi-qlm train`, and the perplexity in its Table 1.
TABLE_1 = [
    *(
        (f"{name} {order}-gram", f"ngram --smoothing {name.lower()} --order {order}", published)
        for name, figures in (
            ("Good-Turing", (15.49, 14.28, 15.62, 17.33)),
            ("Witten-Bell", (15.47, 14.07, 15.55, 17.53)),
            ("Kneser-Ney", (None,) * 4),
        )
        for order, published in enumerate(figures, 2)
    ),
    ("RNN 280", "rnn --size 280", 13.32),
    ("LSTM 25", "lstm --size 25", 13.17),
    ("QLM 10, paper", "qlm --form paper --size 10", 13.44),
    *(
        (f"QLM {size}", f"qlm --form unitary --size {size}", published)
        for size, published in ((10, 13.44), (20, 13.15), (30, 13.10), (40, 12.99))
    ),
]

# Table 2: the first pass; N-best lists with the RNN, the LSTM and the QLM; whole lattices with the RNN.
# None stands for a cell that is not legible in our copy.
TABLE_2 = {
    "bigram": {
        "tri1": (26.32, 25.74, 25.09, 24.59, 25.70),
        "tri2": (24.14, 23.34, 23.23, 23.05, 23.17),
        "tri3": (21.55, 21.07, 21.22, 20.35, 20.85),
        "sgmm2_4": (19.15, 18.99, 18.52, 18.23, 18.75),
        "tri4_nnet": (22.27, 22.20, 22.26, 21.80, 22.05),
    },
    "trigram": {
        "tri1": (25.64, 25.39, 24.86, 24.59, 25.42),
        "tri2": (23.16, 23.13, 22.90, 22.65, 22.97),
        "tri3": (None, 20.57, None, 20.04, 20.68),
        "sgmm2_4": (None, 18.41, 18.48, 18.23, 18.27),
        "tri4_nnet": (None,) * 5,
    },
}

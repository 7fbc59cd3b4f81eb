"""The post's model from the four textbook files alone: model, loss, data and loop."""

import csv
from importlib.resources import files
from itertools import islice

import torch
from torch.optim.lr_scheduler import LinearLR

from torchmedieval.data import FeatureDataset, make_loader
from torchmedieval.loss import CrossEntropy, Penalty
from torchmedieval.model import LogisticRegression
from torchmedieval.train import make_optimizer, train

table = files("torchmedieval") / "assets" / "tables" / "post.csv"
rows = list(csv.DictReader(table.read_text("utf-8").splitlines()))
x = torch.tensor([[float(row["yu_su"]), float(row["cont_words"])] for row in rows])
y = torch.tensor([[float(row["medieval"])] for row in rows])

epochs = 1000
model = LogisticRegression(n_features=2)
loader = make_loader(FeatureDataset(x, y))  # all 40 rows at once
penalty = Penalty("none", strength=0)  # or Penalty("l2", 0.5 / len(rows))
optimizer = make_optimizer(model.parameters(), "adam", rate=0.05, momentum=0.9)
scheduler = LinearLR(optimizer, start_factor=1, end_factor=0, total_iters=epochs)

losses = train(model, loader, CrossEntropy(), penalty, optimizer, scheduler)
for epoch, (data_loss, _) in enumerate(islice(losses, epochs), 1):
    if epoch in (1, 10, 100, 1000):
        print(f"epoch {epoch}: loss {data_loss:.6f}")
(w1, w2), b = model.linear.weight[0].tolist(), model.linear.bias.item()
print(f"z = {b:.4f} + {w1:.4f}·yu_su + {w2:.4f}·cont_words")
print(f"P(medieval | 100, 0) = {model.probability(torch.tensor([100.0, 0.0])).item():.4f}")

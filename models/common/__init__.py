"""What the models have in common.

model.py, language_model.py     the two classes above a model; predictions.py has their answers
weights.py, cells.py            first weights; the GRU, the LSTM and the loop over time
steps.py                        one text's graph, named to be drawn and explained
model_file.py, loading.py       model files, with the history.py of their training
"""

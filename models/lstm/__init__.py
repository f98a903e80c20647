"""The quantized LSTM classifier and its engines."""

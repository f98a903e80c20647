"""Telling a person: e-mail, push, chat and the webhook, from one queue on disk."""

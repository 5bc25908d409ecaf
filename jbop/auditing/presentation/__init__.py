"""Sentences, tables and pages, made from the plain records."""

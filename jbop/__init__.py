"""Does every group gain from a personalized model?"""

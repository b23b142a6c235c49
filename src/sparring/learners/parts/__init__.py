"""What learners are assembled from: networks that learn, critics, mixers and bonuses."""

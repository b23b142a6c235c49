"""Pages and figures. They are made from plain `Subject`s, and know no folder, method or learner."""

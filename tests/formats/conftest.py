collect_ignore_glob = ["[0-9]*"]  # the samples, whose notebooks are not tests

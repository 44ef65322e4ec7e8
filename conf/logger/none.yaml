# No logger. The run folder has metrics.csv in any case.
{}

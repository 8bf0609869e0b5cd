# Read raw doubles from the working folder, and write the seconds that a fit took, then its answer.
args <- commandArgs(trailingOnly = TRUE)
doubles <- function(name) readBin(name, "double", file.size(name) / 8)
report <- function(run, answer) {
  seconds <- c()
  while (length(seconds) < 10 && sum(seconds) < as.numeric(Sys.getenv("BENCH_SECONDS", 1.5))) {
    start <- Sys.time()
    model <- run()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  writeBin(c(min(seconds), unname(as.vector(answer(model)))), "out")
}

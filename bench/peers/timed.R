# Read raw doubles from the working folder, and write the seconds that a fit took, then its answer.
args <- commandArgs(trailingOnly = TRUE)
doubles <- function(name) readBin(name, "double", file.size(name) / 8)
# A first call also loads code and grows R's heap, so it is repeated, unless it takes so long that those do not show.
long_call <- 5
report <- function(run, answer) {
  seconds <- c()
  repeat {
    start <- Sys.time()
    model <- run()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
    spent <- sum(seconds[-1]) >= as.numeric(Sys.getenv("BENCH_SECONDS", 1.5))
    if (spent || length(seconds) == 10 || seconds[1] > long_call) break
  }
  writeBin(c(min(seconds), unname(as.vector(answer(model)))), "out")
}

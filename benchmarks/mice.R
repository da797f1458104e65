# Rscript mice.R IN OUT DRAWS: complete each sample of IN by mice, with its default methods.
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
set.seed(0)
completed <- lapply(split(rows[-1], rows[[1]]), function(sample) {
  draws <- suppressWarnings(mice(droplevels(sample), as.integer(arguments[3]), printFlag = FALSE))
  complete(draws, "long")
})
write.csv(do.call(rbind, completed), arguments[2], row.names = FALSE)

# Joins the results files of local/run_qlm.sh, one for each column, into the layout of the paper's Table 2.

FNR == 1 { columns++ }

$1 ~ /decode_test(_tg)?$/ {
  split($1, path, "/")
  row = sprintf("%-8s %-22s", $1 ~ /_tg$/ ? "trigram" : "bigram", path[2])
  mark = $5 == "dev" ? " " : "*"
  if (columns == 1) {
    rows[++count] = row
    cells[row] = sprintf("%10s%s", $2, mark)
  }
  cells[row] = cells[row] sprintf("%7s%s", $3, mark)
}

END {
  printf "%42s   %-24s%s\n", "", nbest "-best", "whole lattice"
  printf "%-8s %-22s%10s %7s %7s %7s %7s %7s\n", "LM", "system", "first pass", "RNN", "LSTM", "QLM", "RNN", "QLM"
  for (i = 1; i <= count; i++) if (rows[i] ~ /^bigram/) print rows[i] cells[rows[i]]
  for (i = 1; i <= count; i++) if (rows[i] ~ /^trigram/) print rows[i] cells[rows[i]]
}

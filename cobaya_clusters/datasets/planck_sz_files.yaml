# Where the Planck 2015 cluster files are published, and their SHA-256 hashes.
- repository: cmbant/CosmoMC  # no licence is stated for the data
  commit: 83f00ac4742c7b48563204a22d7a7d3bb597a3e1
  source: data
  target: .
  files:
    SZ_cat.txt: cdbdef38aa63f1b5ef33cb54bd613055ce248ea7bdb7bed6d63aa723335ebe7c
    SZ_skyfracs.txt: 721abddc6272a340b4d23dcfecf1760cd5e4e5b3825255deef845d62cbc46781
    SZ_thetas.txt: 1b410ec5c1fbab4780e05c7ec0744178cf08d69ee078f9f89d43119dd0552403
    SZ_ylims.txt: 00e894229fa7d8e22c589a55e99640ccd64661bf73de8f7f080f67a334d20221

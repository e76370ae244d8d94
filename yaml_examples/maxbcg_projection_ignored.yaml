# The blended mock of maxbcg_projection.yaml, fitted as if it had no blends.
#     cobaya-run maxbcg_projection_ignored.yaml
#     cobaya-clusters bias maxbcg_projection.yaml maxbcg_projection_ignored.yaml
!defaults [maxbcg_projection, blocks/no_blends]

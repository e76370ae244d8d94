# Where the DES Y1 redMaPPer files are published, and their SHA-256 hashes.
- repository: marcpaterno/y3_cluster_cpp  # licence: BSD
  commit: 9ca5bd9b060d6c0f2e991220064a51d1b97c33cb
  source: y1_rerun/y1_data
  target: .
  files:
    Cov_ij_bestfit_DESY1_105.txt: b366155b103d76e4cf61c781c478386f225293f2850dad20bccd8ea8e8a87789
    LogWLMass_4lbin_3zbin_redmapper_desy1_v3.dat: 31dad3068d134675eaf5bd0880ff045c3409398f22a7ae7668f1eef1da75c999
    M_mockup.dat: 3f3677f2aaa637ff9d667720d52dd2cf1b5f05ce9ac2ba59ae851997efd0bb9b
    NC_DESY1A1_REDMAPPER_3zbin_4lbin_Mcut1.e13_LM_v6.4.17_MISCCorr.dat: effbd22149d1ef3896050bea1fad46b3760a66183e22de632adb4b48502acaa2
    logMdOm_DESY1.dat: 8771f0c479840cb26f701690b0dc38e99b29690d6cffe9065231075d303cb630
    logMdlnAs_DESY1.dat: e4594ef377338cb95becda6af9385c7f3eec276e44e0203aa013d251029f4fcf
- repository: matthewkirby/generate_mock_clusters_with_projections  # licence: MIT
  commit: a2a8f67c8f69a257cc3188d2108036a581222514
  source: grids
  target: .
  files:
    prj_params_LSSmock_DESY1A_v1.1.txt: 87dd32ada4c4b5c9a53b2d79faf67067e5fc864771ac5f94c87d8f2a573baf52
- repository: marcpaterno/y3_cluster_cpp  # licence: BSD
  commit: 9ca5bd9b060d6c0f2e991220064a51d1b97c33cb
  source: y1_rerun/data_files/wl_data_files
  target: deltasigma
  files:
    full-unblind-v2-mcal-zmix_y1subtr_l3_z0_profile.dat: 60814bf7ae0ee0e10f6855e148e6efacf52f404e8fa6168e29781a5e6d832436
    full-unblind-v2-mcal-zmix_y1subtr_l3_z1_profile.dat: 990a5d7ab81b3dbd457489cae4d11e7bcf173f62346e8aff36f6d0648be4c268
    full-unblind-v2-mcal-zmix_y1subtr_l3_z2_profile.dat: b815b8c21180ed527392317b4667b0fe3f374aeecbfd45c57d7be3a10468079c
    full-unblind-v2-mcal-zmix_y1subtr_l4_z0_profile.dat: 3b7c2c3da2ced37ec1d35b973809823bce6b88416b060e6e35c0a3f842e91af9
    full-unblind-v2-mcal-zmix_y1subtr_l4_z1_profile.dat: 8afef14a3fa34a13fb0a4dc0f38ddb8cda8a13ddc7057f3c1a1956536111aef8
    full-unblind-v2-mcal-zmix_y1subtr_l4_z2_profile.dat: b83127227f443dfa985b7dec694081154184bdae06de26fbad13808e484ded05
    full-unblind-v2-mcal-zmix_y1subtr_l5_z0_profile.dat: 0e8e3166eaa2dbd276368a98094e130de41ac217e8c668b0507dac5d3d8f53b3
    full-unblind-v2-mcal-zmix_y1subtr_l5_z1_profile.dat: ae7b502341a2f15f924573ea59ddc1d9757d4bde4fbb1dd87b8be6585a7c5f11
    full-unblind-v2-mcal-zmix_y1subtr_l5_z2_profile.dat: 17e84b0c4c744915585677c6678cd921fd0872cb9c243e8ad889fdc953f44805
    full-unblind-v2-mcal-zmix_y1subtr_l6_z0_profile.dat: 563136288a00147f9ddd0df560a173341184dc92075c3e83e3e2968447ac628b
    full-unblind-v2-mcal-zmix_y1subtr_l6_z1_profile.dat: 10f701c457ffd3897553a435f32b320b79fcad932676070fb8fff3d858ba32b8
    full-unblind-v2-mcal-zmix_y1subtr_l6_z2_profile.dat: cb5a82004456768b953685edf520ce78ccef16674d9bddd9ccfb97a777184b7d
- repository: marcpaterno/y3_cluster_cpp  # licence: BSD
  commit: 9ca5bd9b060d6c0f2e991220064a51d1b97c33cb
  source: y1_rerun/data_files/SAC_files
  target: deltasigma
  files:
    SAC_z0_l3.txt: 07894edaa0f6bbdb2931168458d99b215c52a061a89a47db6799a5c52dcc2148
    SAC_z0_l4.txt: 9a7327dc3f8b9cd368447941e36546588512782ed24751e3da65b4caf1bd5ff0
    SAC_z0_l5.txt: 9ebcba546b0dbad60c74b4b67dd7731f298b6ee6b1287b3afad376d735d591fa
    SAC_z0_l6.txt: 455c14da66fecf73d14f6a69b185429dea3c7ebee9cba212bea89166559d48a8
    SAC_z1_l3.txt: fd05a3953d92ab2add9886eb99844b45327b2b5bc254ec9dea87d24379e2a648
    SAC_z1_l4.txt: 8dd8e5bd8ce491d289648bb3d90f5f5ded55b0fd74ad8afbad586d0725482146
    SAC_z1_l5.txt: ce99e11d7b5a02fbf28e37557ebdf3a4a45eb2579a9d5f415a94eaf8618a355c
    SAC_z1_l6.txt: bf9425cf89c2b4b8f6f4351ff81e1703740367543594cc37a167af682ff71900
    SAC_z2_l3.txt: 1b47624338137c822582e9573305584d3b73cec0d89d02c856c15a1ac4cc3c71
    SAC_z2_l4.txt: 0a8cd00783bc006e3730de6b26a029b4fe8e210208b9fd7d9c3339b276f825ba
    SAC_z2_l5.txt: a0a21cd40c257701ed7938bd0f0b01af95bcf73930688c870367f32029dadf89
    SAC_z2_l6.txt: 617ef634b7f1fdcffad4ec041a109f79e1b6e88c15ba9ff1eb4ec74c06ea9948
- repository: tmcclintock/Boost_factor_desy1  # licence: GPL-3
  commit: 2edea88ff12c6c30319365a0ac98433240a88834
  source: data
  target: boost
  files:
    Y1_meanz.txt: c8a5512808b3917684b09881f6e1088923f0813fb7b07765f20eb8b1786f7f8f
    full-unblind-v2-mcal-zmix_y1clust_l3_z0_zpdf_boost.dat: 6eed7331d49b1873c8619a0848bb34b7903677263ceedf29718fb3937901c599
    full-unblind-v2-mcal-zmix_y1clust_l3_z0_zpdf_boost_cov.dat: d15eff3f525a70e15812626fc1fc08fcc9161f15053a3ab4ee7847cc074dd969
    full-unblind-v2-mcal-zmix_y1clust_l3_z1_zpdf_boost.dat: f956ffbe0e6969f3f5fb0b806c3e596bbfc84bf6862287d7deaec89e18e82943
    full-unblind-v2-mcal-zmix_y1clust_l3_z1_zpdf_boost_cov.dat: eb0f6496d177e441b1efc7e1c89818bf718cb0848df92705de0510ffd747d9ce
    full-unblind-v2-mcal-zmix_y1clust_l3_z2_zpdf_boost.dat: 7ce8392cec711408826483d9c93847b18529d151feafeb064299b4622f1a30af
    full-unblind-v2-mcal-zmix_y1clust_l3_z2_zpdf_boost_cov.dat: a1a2630cdafdb485cd6e867516791c0b258c54a6059389d1419d8ed35ea08186
    full-unblind-v2-mcal-zmix_y1clust_l4_z0_zpdf_boost.dat: ebb680dc393c2d91a40e906f20d716d4c9a04ddecb2dfae799a5fb55a386d0cd
    full-unblind-v2-mcal-zmix_y1clust_l4_z0_zpdf_boost_cov.dat: 5a817ebeab3030c2e597f946bdbd9dc4d6ba08159ec280ae7388bd33228a248c
    full-unblind-v2-mcal-zmix_y1clust_l4_z1_zpdf_boost.dat: bde5081028bdf19fe6f6819083c0ccf9893b26b44c082fcdac184b1c88bf5004
    full-unblind-v2-mcal-zmix_y1clust_l4_z1_zpdf_boost_cov.dat: 949ac72a32cab1d379fab08de3d073004109ea70c1614928c1ea73018668c9bb
    full-unblind-v2-mcal-zmix_y1clust_l4_z2_zpdf_boost.dat: 601c1c8ac9b677e894f8c110a92e1b8f20d1c24c9e28c971b9d6667cc66e6291
    full-unblind-v2-mcal-zmix_y1clust_l4_z2_zpdf_boost_cov.dat: 95a13d6dc370ec5eb56fb66d526a4c2ad3b41f62445fcad7e30654eae8b813da
    full-unblind-v2-mcal-zmix_y1clust_l5_z0_zpdf_boost.dat: cb9bca7347b62ac65d070cae6c31a3edc0150fd0e1c4d63c56ee8fd0dcf7c6d4
    full-unblind-v2-mcal-zmix_y1clust_l5_z0_zpdf_boost_cov.dat: b01164b7f1067e5c32c101ce6a1274f7ce70940136c095421dc1906c92146b01
    full-unblind-v2-mcal-zmix_y1clust_l5_z1_zpdf_boost.dat: e4edcca29f016b0efd6d248669a9fbfbd366e76b1fd574c05052dca023e5fdea
    full-unblind-v2-mcal-zmix_y1clust_l5_z1_zpdf_boost_cov.dat: e208503f2d814a2a0520103c0061d8eb6c2e006374f2a1404229f0aca96ac409
    full-unblind-v2-mcal-zmix_y1clust_l5_z2_zpdf_boost.dat: 5fae9451654ebb23233a37c2146cda898d135fd108e83f0ba9ed5985a2ae234d
    full-unblind-v2-mcal-zmix_y1clust_l5_z2_zpdf_boost_cov.dat: 2d711be89c719e2b510095474528b1aea2de597b49f4595beac159ca8d79f7fa
    full-unblind-v2-mcal-zmix_y1clust_l6_z0_zpdf_boost.dat: 978de2c7bd86163f535b885f6eeddad0b458e4a35e7248202edc95ef1a86c40e
    full-unblind-v2-mcal-zmix_y1clust_l6_z0_zpdf_boost_cov.dat: 1c939912d6a6df5e68e7d3f28d29f37dfb46c15d1db9f6f53a2530260783a898
    full-unblind-v2-mcal-zmix_y1clust_l6_z1_zpdf_boost.dat: 32fd2f68cfdca3fd9c484f2c7f24b710985d03726c748bb5538751a30bd2e709
    full-unblind-v2-mcal-zmix_y1clust_l6_z1_zpdf_boost_cov.dat: 2c8716d5738fbbbb919d2ef35b47c8ef91d6b0c69d1841a46160ca591db8ad9c
    full-unblind-v2-mcal-zmix_y1clust_l6_z2_zpdf_boost.dat: c897c54baf7f27212bdeb50bd6ccd476a9f00c5ff029c76e105cb070a15d7d9f
    full-unblind-v2-mcal-zmix_y1clust_l6_z2_zpdf_boost_cov.dat: 9078fa6b17c90dc709e3490d62d7157e836b42f6597a540dc686835f48628a78

"""The queries of partners and ownership groups, which need a release that was built with RFB_SOCIOS=true."""

pub(super) mod direct;
pub(super) mod dissemination;
pub(super) mod sites;
pub(super) mod star;

super::listed!(direct, dissemination, sites, star);

pub(super) mod direct;
pub(super) mod dissemination;
pub(super) mod sites;

super::listed!(direct, dissemination, sites);

pub(super) mod binomial;
pub(super) mod direct;
pub(super) mod doubling;
pub(super) mod site_slices;
pub(super) mod sites;
pub(super) mod slices;
pub(super) mod star;

super::listed!(direct, doubling, binomial, slices, sites, site_slices, star);

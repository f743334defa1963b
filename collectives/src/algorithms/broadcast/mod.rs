pub(super) mod binomial;
pub(super) mod chain;
pub(super) mod direct;
pub(super) mod sites;
pub(super) mod slices;

super::listed!(direct, binomial, chain, slices, sites);

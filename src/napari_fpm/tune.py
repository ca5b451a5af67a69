V={}
def P(k,d): return V.get(k,d)
